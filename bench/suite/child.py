"""Work that has to happen in another process."""

import subprocess


class Child(subprocess.Popen[str]):
    """A program that prints a line when it is ready, and then answers each line that it reads with one."""

    def __init__(self, *command: object) -> None:
        super().__init__(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answer()

    def ask(self, line: object = "") -> str:
        print(line, file=self.stdin, flush=True)
        return self._answer()

    def _answer(self) -> str:
        if answer := self.stdout.readline():
            return answer
        self.communicate()
        raise RuntimeError(f"{self.args[0]} ended with status {self.returncode}")
