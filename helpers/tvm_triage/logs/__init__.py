"""Text from compilers: TVM_LOG_DEBUG specs and records, and pasted errors."""
