"""A scripted model on loopback, which speaks Anthropic's Messages API and OpenAI's Responses API.

It asks for the script's tool calls one at a time, and keeps what it is told about each.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

LAST_WORDS = "The script has ended."


@contextmanager
def scripted_model(calls):
    """`calls` are (tool, arguments). `model.results[n]` is what the model read about call n."""
    model = SimpleNamespace(results={})

    def next_call(request, results):
        model.results.update({int(call_id.split("_")[1]): str(text) for call_id, text in results})
        step = len(model.results)
        # A request without tools is a side job, such as finding a title for the conversation.
        return (
            (f"call_{step}", *calls[step]) if request.get("tools") and step < len(calls) else None
        )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            stream = _responses if self.path.endswith("/responses") else _messages
            events = list(stream(request, next_call))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for kind, fields in events:
                data = json.dumps({"type": kind, **fields})
                self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()


def _messages(request, next_call):
    blocks = [
        block
        for message in request["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
    ]
    results = [(each["tool_use_id"], each["content"]) for each in blocks if "tool_use_id" in each]
    if call := next_call(request, results):
        call_id, tool, arguments = call
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(blocks)}", "type": "message", "role": "assistant", "content": []}
    yield "message_start", {"message": message | {"model": request["model"], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield "message_delta", {"delta": stop, "usage": usage}
    yield "message_stop", {}


def _responses(request, next_call):
    results = [(each["call_id"], each["output"]) for each in request["input"] if "output" in each]
    match next_call(request, results):
        case (call_id, tool, str(text)):
            item = {"type": "custom_tool_call", "call_id": call_id, "name": tool, "input": text}
        case (call_id, tool, arguments):
            item = {"type": "function_call", "call_id": call_id, "name": tool}
            item["arguments"] = json.dumps(arguments)
        case None:
            content = [{"type": "output_text", "text": LAST_WORDS}]
            item = {"type": "message", "role": "assistant", "content": content}
    yield "response.created", {"response": {"id": "response"}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": "response"}}
