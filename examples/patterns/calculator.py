"""A calculator that walks the expression's syntax tree, so that nothing but arithmetic can run."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from threadkeep import skill

# Every value is a float, so 9**9**9 overflows at once where an int would fill the memory.
OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


@skill(args={"expression": {"maxLength": 200}}, effect="none", timeout="local")
def calculate(expression: Annotated[str, Field(description="Such as (2 + 3) * 4 ** 2")]) -> str:
    """Work out an expression of numbers, brackets and + - * / // % **, to 15 digits."""
    try:
        return f"{_value(ast.parse(expression.strip(), mode='eval').body):.15g}"
    except SyntaxError:
        raise ValueError(f"{expression!r} is not an arithmetic expression") from None
    except OverflowError:
        raise ValueError("the result is too large") from None


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            value = float(number)
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            value = OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            value = OPERATORS[type(op)](_value(left), _value(right))
        case _:
            raise ValueError(f"{ast.unparse(node)} is not allowed: use numbers and + - * / // % **")
    if not math.isfinite(value):
        raise OverflowError
    return value
