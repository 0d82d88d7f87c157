"""The sizes past which we refuse quickly. Each lies well above what people bring."""

MAX_NODES = 1_000_000
"""In one model, counting those in If and Loop bodies and each call of a local function in full."""

MAX_NESTING = 24
"""Ifs and Loops inside one another. Protobuf itself reads no more than about 32."""

MAX_GENERATED_BYTES = 2 * 2**30
"""All the inputs that we make up for one model. Inputs that the user brings have no limit of ours."""

MAX_TEXT_MODEL_BYTES = 256 * 2**20
"""A model written as text, which is far slower to read than a binary one."""

MAX_RANK = 32
"""The dimensions of one shape: as many as numpy 1, which Relay needs, can hold."""

MAX_ERROR_TEXT_CHARACTERS = 32_000_000
"""An error text to explain, which is read whole. A TVM_LOG_DEBUG log is streamed, and has no limit."""
