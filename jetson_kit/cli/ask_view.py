"""How `ask` shows an answer to a person."""

from dataclasses import asdict
from pathlib import Path

from jetson_kit.cli.output import say, say_rows, tell
from jetson_kit.client.answers import Answer, Piece


def show_shapes(answer: Answer, drawn: Path) -> None:
    if answer.reasoning:
        tell(f"Reasoning:\n{answer.reasoning}\n")
    shapes = [asdict(each) for each in answer.boxes or answer.points]
    if shapes:
        rows = [[" ".join(str(cell).split()) for cell in shape.values()] for shape in shapes]
        say_rows([list(shapes[0]), *rows])
    tell(f"Drew {len(shapes)} in {drawn}." if shapes else "Nothing was found.")


class Transcript:
    """The answer goes to standard output, and the reasoning to standard error."""

    def __init__(self, *, only_json: bool, per_window: bool) -> None:
        self._only_json, self._per_window = only_json, per_window
        self._open_line: str | None = None

    def show(self, piece: Piece) -> None:
        if piece.kind != self._open_line:
            after_reasoning = self._open_line == "reasoning"
            self.end_line()
            if piece.kind == "reasoning":
                tell("Reasoning:")
            elif after_reasoning:
                tell("\nAnswer:" if piece.kind == "answer" else "")
        if piece.kind == "window" and not self._per_window:
            tell(f"Looking at {piece.text}")
        elif piece.kind == "window":
            (tell if self._only_json else say)(f"[{piece.text}]")
        elif piece.kind == "answer" and self._only_json:
            say(piece.text)
        else:
            self._open_line = piece.kind
            (tell if piece.kind == "reasoning" else say)(piece.text, end="")

    def end_line(self) -> None:
        if self._open_line:
            (tell if self._open_line == "reasoning" else say)("")
        self._open_line = None
