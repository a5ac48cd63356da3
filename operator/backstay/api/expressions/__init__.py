"""CEL inside `${...}`, in the strings of any JSON value."""

from backstay.api.expressions.syntax import ExpressionError
from backstay.api.expressions.template import Template, compile

__all__ = ["ExpressionError", "Template", "compile"]
