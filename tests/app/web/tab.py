import secrets
import time


class Tab:
    """What the page's script does, with no browser."""

    def __init__(self, client, link):
        self.client, self.link, self.state = client, link, {"voter": secrets.token_hex(8)}

    def call(self, path, **body):
        return self.client.post(f"{self.link}api/{path}", json={**self.state, **body}).json()

    def question(self):
        question = self.call("question")
        self.state.update(study=question["study"], query=question["id"])
        return question

    def answer(self, *entries):
        return self.call("answer", entries=entries)

    def favourite(self):
        while not (status := self.call("status"))["fresh"]:
            time.sleep(0.05)
        return status["favourite"]
