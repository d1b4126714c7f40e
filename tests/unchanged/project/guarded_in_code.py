from shapes import around
from till import TOOLS

from threadkeep import guarded_tool_node

graph = around(guarded_tool_node(TOOLS, {"refund": {"approval": "amount > 100"}}))
