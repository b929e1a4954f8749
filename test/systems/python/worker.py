import json
import os
import sys


def serve(**actions):
    """Runs each [action, *arguments] line of standard input, and answers on descriptor 3."""
    with os.fdopen(3, "w", buffering=1) as answers:
        for line in sys.stdin:
            action, *arguments = json.loads(line)
            try:
                answer = {"result": actions[action](*arguments)}
            except Exception as error:
                answer = {"error": f"{type(error).__name__}: {error}"[:4000]}
            answers.write(json.dumps(answer, default=str) + "\n")
