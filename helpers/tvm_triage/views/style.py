"""Colours and inline styles.

An untrusted notebook keeps no style sheet and no CSS variable, so a static view cannot know its theme. Text inherits
the page's colour, backgrounds are translucent, and each solid colour has a contrast near 4:1 on white and on black.
"""

GREY = "#767c87"
RED = "#dc4448"
AMBER = "#b3700a"
GREEN = "#2b9150"
BLUE = "#3a80dc"

_MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
_WASH = "background-color:rgba(128,128,128,0.1)"
_RULE = "1px solid rgba(128,128,128,0.3)"

INLINE = {
    "root": "font-size:14px;line-height:1.5;max-width:1000px;text-align:left;overflow-wrap:break-word",
    "title": "font-size:17px;font-weight:600;line-height:1.35",
    "heading": "font-size:11px;font-weight:600;letter-spacing:0.6px;text-transform:uppercase;opacity:0.7",
    "muted": "font-size:12px;opacity:0.75",
    "block": "margin:10px 0 0 0",
    "section": "margin:16px 0 0 0",
    "code": f"{_MONO};{_WASH};padding:1px 4px;border-radius:3px;white-space:pre-wrap",
    "pre": f"{_MONO};{_WASH};margin:4px 0 0 0;padding:8px 10px;border-radius:4px;line-height:1.45;"
    "white-space:pre-wrap;word-break:normal;overflow-wrap:break-word;max-height:420px;overflow:auto",
    "mono": f"{_MONO};line-height:1.45",
    "summary": "cursor:pointer;display:list-item;font-size:13px;opacity:0.8",
    "rule": f"border-top:{_RULE}",
    "frame": f"border:{_RULE};border-radius:4px",
    "table": "border-collapse:collapse;margin:4px 0 0 0;font-size:13px;table-layout:auto",
    "row": "background:transparent",
    "cell": f"text-align:left;vertical-align:top;padding:3px 18px 3px 6px;border-bottom:{_RULE};line-height:1.5;"
    "white-space:pre-wrap;max-width:640px",
}

TONES = {"red": RED, "amber": AMBER, "green": GREEN, "blue": BLUE, "grey": GREY}
TINTS = {
    "red": "rgba(220,68,72,0.15)",
    "amber": "rgba(220,150,20,0.15)",
    "green": "rgba(43,165,80,0.16)",
    "blue": "rgba(58,128,220,0.13)",
    "grey": "rgba(128,128,128,0.1)",
}
