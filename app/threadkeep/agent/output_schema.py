"""Final answers that must fit a JSON schema.

The schema goes in the prompt and the answer is checked here. LangChain's strategies don't check an answer
against a plain JSON schema, and need a forced tool call or `response_format`, which many servers lack.
"""

import json
import re
from typing import Any

import jsonschema
from referencing import Registry

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class AnswerSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        # An empty registry, so that a remote $ref is never fetched.
        self._validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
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
        if mistake := jsonschema.exceptions.best_match(self._validator.iter_errors(answer)):
            raise ValueError(f"at {mistake.json_path}, {mistake.message[:300]}")
        return answer
