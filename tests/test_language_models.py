import base64
import email.utils
import http.server
import io
import json
import threading
import time

import pytest
import spots
from PIL import Image

import hypcbm_nb as hc

pytestmark = pytest.mark.usefixtures("empty_cache")
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATTY = "Sure! Here are some:\n\n1. **Long tail**: helps with balance\n2. soft fur (usually)\n\nHope this helps!"


@pytest.fixture
def server():
    """A chat server on loopback. `answer(prompt)` returns a reply, an HTTP status, or a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            self.server.requests.append((self.path, self.headers["Authorization"], prompt))
            answer = self.server.answer(prompt)
            self.server.agent = self.headers["User-Agent"]
            completion = {"choices": [{"message": {"content": answer}}]}
            status, body = answer if isinstance(answer, tuple) else (200, completion)
            self.send_response(answer if isinstance(answer, int) else status)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.answer, running.retry_after = [], lambda prompt: CHATTY, "0"
        running.llm = hc.ChatEndpoint(f"http://127.0.0.1:{running.server_port}/v1", "toy", retries=1)
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def test_chatty_replies_are_cleaned_and_the_key_is_not_saved(server, monkeypatch, tmp_path):
    monkeypatch.setenv("HYPCBM_API_KEY", "sk-secret")
    bank = hc.generate_concepts(["cat"], server.llm)
    assert bank.names == ["Long tail", "soft fur"] and bank.source == "model-labelled by toy"
    assert server.requests[0][:2] == ("/v1/chat/completions", "Bearer sk-secret")
    bank.save(tmp_path / "bank.json")
    assert not any(b"sk-secret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_crops_go_to_a_vision_model_only_when_names_are_asked_for(server):
    model = spots.model()
    looks = [model.explain_class(label).contributions.concept[0] for label in ("rust", "mould")]

    def answer(content):
        sheet = Image.open(io.BytesIO(base64.b64decode(content[1]["image_url"]["url"].split(",")[1])))
        red, _, blue = sheet.getpixel((48, 48))
        return '"Red spot."' if red > blue + 100 else "Unsure"

    server.answer = answer
    assert not server.requests and model.propose_names(server.llm, looks) == {looks[0]: "Red spot"}
    assert len(server.requests) == 2 and not model.edits_
    assert not any(label in content[0]["text"] for _, _, content in server.requests for label in spots.KINDS)


def test_a_rate_limit_and_an_empty_reply_are_retried(server):
    answers = iter([429, "", "- a", 503])
    server.answer = lambda prompt: next(answers, "- whiskers")
    assert hc.generate_concepts(["cat"], server.llm).names == ["whiskers"]


@pytest.mark.parametrize("failure", [lambda: 429, lambda: time.sleep(1.2) or ""], ids=["rate limit", "time-out"])
def test_an_outage_loses_no_finished_class(server, failure):
    server.answer, server.llm.timeout = lambda prompt: failure() if "dog" in prompt else CHATTY, 1
    with pytest.raises(ValueError, match=r"No concepts for 'dog'. No reply"):
        hc.generate_concepts(["cat", "dog"], server.llm)
    server.answer, server.requests = lambda prompt: CHATTY, []
    assert hc.generate_concepts(["cat", "dog"], server.llm).classes == ["cat", "dog"]
    assert all("dog" in prompt for _, _, prompt in server.requests)


def test_a_refused_key_is_named(server):
    server.answer = lambda prompt: 401
    with pytest.raises(ValueError, match="HYPCBM_API_KEY"):
        hc.generate_concepts(["cat"], server.llm)


@pytest.mark.parametrize(
    "content",
    [
        "- maybe horns\n</think>\n- fur",
        "<Thinking>\n- maybe horns\n</Thinking>- fur",
        "[THINK]- maybe horns[/THINK]- fur",
        "<|channel|>analysis<|message|>\n- maybe horns<|end|><|channel|>final<|message|>- fur<|return|>",
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "- maybe horns"}]},
            {"type": "text", "text": "- fur"},
        ],
    ],
)
def test_reasoning_is_neither_a_concept_nor_cached(server, empty_cache, content):
    server.answer = lambda prompt: content
    assert hc.generate_concepts(["cat"], server.llm).names == hc.concepts_from_reply(content).names == ["fur"]
    assert {file.read_text().strip() for file in (empty_cache / "replies").iterdir()} == {"- fur"}


@pytest.mark.parametrize("content", ["- fur\n- long whis", None])
@pytest.mark.parametrize("reason", ["length", "MAX_TOKENS", "content_filter"])
def test_a_reply_that_was_cut_off_is_an_error_and_is_not_cached(server, reason, content):
    server.answer = lambda prompt: (200, {"choices": [{"message": {"content": content}, "finish_reason": reason}]})
    with pytest.raises(ValueError, match=r"cut off.*limit"):
        hc.generate_concepts(["cat"], server.llm)
    server.answer = lambda prompt: "- long whiskers"
    assert hc.generate_concepts(["cat"], server.llm).names == ["long whiskers"]


def test_a_local_model_that_runs_out_of_tokens_is_an_error(empty_cache):
    with pytest.raises(ValueError, match=r"cut off after 5 tokens.*max_new_tokens"):
        hc.generate_concepts(["dog"], hc.LocalLanguageModel(SMALL, max_new_tokens=5))
    assert not (empty_cache / "replies").exists()


@pytest.mark.parametrize("ending", ["?api-version=1", "/?api-version=1", "/chat/completions?api-version=1"])
def test_a_query_string_stays_at_the_end(server, ending):
    server.llm.url += ending
    assert server.llm("Hello") == CHATTY
    assert server.requests[0][0] == "/v1/chat/completions?api-version=1" and server.agent == "hypcbm-nb"


@pytest.mark.parametrize(
    ("status", "error", "kind", "tries"),
    [
        (404, {"message": "Pull the model first, sk-secret"}, ValueError, 1),
        (400, "Pull the model first", ValueError, 1),
        (429, {"message": "Pull the model first", "code": "insufficient_quota"}, ValueError, 1),
        (503, {"message": "Pull the model first"}, ConnectionError, 2),
        (200, {"message": "Pull the model first"}, ConnectionError, 1),
    ],
)
def test_the_servers_explanation_is_passed_on_without_the_key(server, monkeypatch, status, error, kind, tries):
    monkeypatch.setenv("HYPCBM_API_KEY", "sk-secret")
    server.answer = lambda prompt: (status, {"error": error})
    with pytest.raises(kind, match="Pull the model first") as raised:
        server.llm("Hello")
    assert len(server.requests) == tries and "sk-secret" not in str(raised.value)


def test_retry_after_is_obeyed_as_a_date_or_a_number(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    for server.retry_after in (email.utils.formatdate(time.time() + 100, usegmt=True), "7.5", "86400", "soon"):
        server.answer = lambda prompt: 429 if len(server.requests) % 2 else CHATTY
        assert server.llm("Hello") == CHATTY
    assert 40 < pauses[0] <= 100 and pauses[1:] == [7, 120]


def test_parts_and_the_count_of_distinct_ones(server):
    server.answer = lambda prompt: "- tail\n- tails\n- ear" if "visible parts" in prompt else "- long\n- thin\n- red"
    bank = hc.generate_concepts(["cat"], server.llm, parts=True, p=1, q=2)
    assert bank.names == ["tail: long", "tail: thin"]
    sweep = hc.evaluate.generation_sweep(["cat"], server.llm, ps=[3], qs=[2])
    assert sweep.iloc[0].tolist() == [3, 2, 2, 2, 6]


def test_a_prompt_to_paste_and_its_reply():
    assert '["sea lion", "cat"]' in hc.concept_prompt(["sea lion", "cat"])
    as_json = 'Here you go:\n```json\n{"sea lion": ["flippers"], "cat": ["fur"]}\n```\nAnything else?'
    as_lists = "**sea lion**\n- flippers\n\n### cat\n1. fur"
    expected = hc.load_concepts({"sea lion": ["flippers"], "cat": ["fur"]})
    assert hc.concepts_from_reply(as_json) == hc.concepts_from_reply(as_lists) == expected


def test_a_real_small_model():
    reply = hc.LocalLanguageModel(SMALL)("What is the capital of France?")
    assert "Paris" in reply and "<|" not in reply
