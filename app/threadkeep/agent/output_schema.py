"""Final answers that must fit a JSON schema.

The schema goes in the prompt and the answer is checked here. LangChain's strategies don't check an answer
against a plain JSON schema, and need a forced tool call or `response_format`, which many servers lack.
"""

import json
import re
from typing import Any

from threadkeep import json_schema

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class AnswerSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._validator = json_schema.validator(schema)
        self.instruction = (
            "Give your final answer as JSON alone, with no other text. It must fit this JSON schema: "
            + json.dumps(schema, ensure_ascii=False)
        )

    def parse(self, text: str) -> Any:
        """Raises ValueError, worded for the model."""
        fenced = _FENCED.fullmatch(text.strip())
        try:
            answer = json.loads(fenced[1] if fenced else text)
            json.dumps(answer, allow_nan=False)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if found := json_schema.problems(self._validator, answer):
            raise ValueError(json_schema.summary(found))
        return answer
