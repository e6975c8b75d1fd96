"""A classifier behind a server on loopback, which throttles, caps its batches and can be restarted."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FilterServer:
    """`answer` gives each text's labels and scores. `nested` is the format of Text Embeddings Inference."""

    def __init__(self, answer, cap=1000, nested=False, intercept=lambda server: None):
        self.answer, self.cap, self.nested, self.intercept = answer, cap, nested, intercept
        self.log, self.texts, self.tokens = [], 0, set()  # each request's time and status
        self.in_flight = self.most_in_flight = self.port = 0
        self.lock = threading.Lock()
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/predict"

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                owner.in_flight += 1
                owner.most_in_flight = max(owner.most_in_flight, owner.in_flight)
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with owner.lock:
                    owner.tokens.add(self.headers["Authorization"])
                    status, content, headers = owner.intercept(owner) or owner.respond(body["inputs"])
                    owner.log.append((time.monotonic(), status))
                    owner.in_flight -= 1
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self.server.server_port
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def respond(self, inputs):
        if self.nested != isinstance(inputs[0], list):
            return 422, {"error": "inputs of another shape"}, {}
        if len(inputs) > self.cap:
            return 413, {"error": "batch too large"}, {}
        self.texts += len(inputs)
        return 200, self.answer([each[0] for each in inputs] if self.nested else inputs), {}

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def restart(self, seconds):
        self.stop()
        time.sleep(seconds)
        self.start()
