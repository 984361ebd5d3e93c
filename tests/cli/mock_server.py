"""A server on the loopback interface, with a real scheduler, a toy model, and the routes of one API.

Its fields follow the source of llama-server, vLLM and SGLang. It refuses a request that leaves a setting to its
defaults, and records all that it is sent.
"""

import json
import random
import ssl
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

APIS = ("llama.cpp", "vllm", "sglang", "openai")
METRIC = "mock_running"
VOCAB = 300
PENALTIES = {"presence_penalty", "frequency_penalty", "temperature", "top_p"}


@dataclass
class Job:
    prompt: list
    length: int
    temperature: float
    seed: int | None
    top: int
    salt: str | None  # None for no reuse
    cached: int = 0
    steps: list = field(default_factory=list)  # for each token: its id, its logprob, and the top (id, logprob)
    done: threading.Event = field(default_factory=threading.Event)


@dataclass
class Step:
    """What a planted fault may depend on."""

    job: Job
    running: list

    @property
    def prefill_tokens(self):
        return sum(len(job.prompt) for job in self.running if not job.steps)


class Mock:
    """`shift(step)` is added to the runner-up's logprob, which trails by 0.125. `mangle(step, value)` changes what is
    reported. `intercept(handler, body)` may answer a completion itself, and says whether it did."""

    def __init__(self, api, *, slots=64, shift=None, mangle=None, intercept=None, tls=None, **quirks):
        self.api, self.slots, self.quirks = api, slots, quirks
        self.shift = shift or (lambda step: 0)
        self.mangle = mangle or (lambda step, value: value)
        self.intercept = intercept or (lambda handler, body: False)
        self.waiting, self.running, self.cache, self.log, self.jobs = [], [], {}, [], []
        self.wake = threading.Condition()
        self.stopped = False
        self.http = Listener(("127.0.0.1", 0), Handler)
        self.http.mock = self
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.http.socket = context.wrap_socket(self.http.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        threading.Thread(target=self.schedule, daemon=True).start()

    def close(self):
        with self.wake:
            self.stopped = True
            self.wake.notify()
        self.http.shutdown()
        self.http.server_close()

    def posts(self, route=None):
        return [body for path, _, body in self.log if body is not None and route in (None, path)]

    def schedule(self):
        while not self.stopped:
            with self.wake:
                self.wake.wait_for(lambda: self.waiting or self.running or self.stopped)
                while self.waiting and len(self.running) < self.slots:
                    self.admit(self.waiting.pop(0))
            # Long enough for a slow client to see a batch, and to join one.
            time.sleep(self.quirks.get("pace", 0.004 if len(self.running) > 1 else 0.001))
            for job, token in [(job, self.decode(Step(job, self.running))) for job in self.running]:
                job.steps.append(token)
            finished = [job for job in self.running if len(job.steps) == job.length]
            self.running = [job for job in self.running if len(job.steps) < job.length]
            for job in finished:
                job.done.set()

    def admit(self, job):
        salt = "" if self.quirks.get("ignores_salt") else job.salt
        if salt is not None:
            earlier = self.cache.setdefault(salt, set())
            job.cached = 4 * (tuple(job.prompt[:4]) in earlier)
            earlier.add(tuple(job.prompt[:4]))
        self.running = [*self.running, job]

    def decode(self, step):
        job = step.job
        context = job.prompt + [token for token, _, _ in job.steps]
        draws = random.Random(zlib.crc32(repr(context).encode()))
        ids, best = draws.sample(range(VOCAB), 8), -1 - draws.random()
        scores = [best, best - 0.125 + self.shift(step), *(best - rank for rank in range(1, 7))]
        top = sorted(zip(ids, scores), key=lambda pair: -pair[1])
        rank = (
            random.Random(None if job.seed is None else f"{job.seed} {len(job.steps)}").randrange(3)
            if job.temperature
            else 0
        )
        shown = [(token, self.mangle(step, score)) for token, score in top]
        return (*shown[rank], shown[: job.top])

    def run(self, jobs):
        with self.wake:
            self.waiting += jobs
            self.jobs += jobs
            self.wake.notify()
        for job in jobs:
            job.done.wait()
        return jobs

    def count(self):
        return len(self.running) + self.quirks.get("strangers", 0)

    def get(self, path):
        gauge = not self.quirks.get("no_gauge")
        name = {"vllm": "vllm:num_requests_running", "openai": METRIC}.get(self.api)
        model = {"id": self.quirks.get("name", "toy"), "max_model_len": 512, "meta": {"n_vocab": VOCAB}}
        pages = {"/v1/models": {"data": [model]}}
        if name and gauge:
            # A second replica, and a metric with a longer name, that must not be counted.
            pages["/metrics"] = (
                f'# TYPE {name} gauge\n{name}{{engine="0",model_name="a}} 9"}} {self.count()}.0\n'
                f'{name}{{engine="1"}} {min(1, self.count())}.0\n{name}_total 99\n'
            )
        if self.api == "llama.cpp":
            pages["/props"] = {"total_slots": self.slots, "default_generation_settings": {"n_ctx": 512}}
            if gauge:
                pages["/slots"] = [{"is_processing": slot < self.count()} for slot in range(self.slots)]
        if self.api == "sglang":
            pages["/server_info"] = {"enable_deterministic_inference": not self.quirks.get("ignores_seeds")}
            waiting = len(self.waiting)
            if gauge and self.quirks.get("old"):
                pages["/get_load"] = [{"num_reqs": self.count() + waiting, "num_waiting_reqs": waiting}]
            elif gauge:
                pages["/v1/loads"] = {"loads": [{"num_running_reqs": self.count(), "num_waiting_reqs": waiting}]}
        return pages.get(path)

    def completion_routes(self):
        return {
            "llama.cpp": {"/completion": self.llama_cpp},
            "vllm": {"/v1/completions": self.vllm},
            "sglang": {"/generate": self.sglang},
            "openai": {"/v1/completions": self.openai, "/v1/chat/completions": self.openai},
        }[self.api]

    def post(self, path, body):
        if path == {"vllm": "/reset_prefix_cache", "sglang": "/flush_cache"}.get(self.api):
            self.cache.clear()
            return ""
        if path == "/tokenize" and self.api != "openai":
            return {"tokens": [len(word) for word in body["content" if self.api == "llama.cpp" else "prompt"].split()]}
        route = self.completion_routes().get(path)
        return route and route(body)

    def llama_cpp(self, body):
        need(body, PENALTIES | {"top_k", "min_p", "seed", "repeat_penalty", "ignore_eos", "return_tokens"})
        if body["ignore_eos"] and body.get("grammar"):
            raise ValueError("EOG tokens cannot be banned when a grammar is set")
        seed, salt = body["seed"] if body["seed"] >= 0 else None, "" if body["cache_prompt"] else None
        jobs = [
            Job(ids, body["n_predict"], body["temperature"], seed, body["n_probs"], salt)
            for ids in listed(body["prompt"])
        ]
        replies = [
            {
                "index": index,
                "tokens": [token for token, _, _ in job.steps],
                "timings": {"cache_n": job.cached},
                "completion_probabilities": [
                    {"id": token, "logprob": score, "top_logprobs": [{"id": i, "logprob": s} for i, s in top]}
                    for token, score, top in job.steps
                    if token % 29  # as if it ended inside a UTF-8 sequence
                ],
            }
            for index, job in enumerate(self.run(jobs))
        ]
        return replies[::-1] if len(replies) > 1 else replies[0]

    def vllm(self, body):
        need(body, PENALTIES | {"top_k", "min_p", "repetition_penalty", "ignore_eos", "return_tokens_as_token_ids"})
        settings = body["max_tokens"], body["temperature"], body.get("seed"), body["logprobs"], body["cache_salt"]
        jobs = self.run([Job(ids, *settings) for ids in listed(body["prompt"])])
        choices = [
            {
                "index": index,
                "text": "",
                "token_ids": None if self.quirks.get("old") else [token for token, _, _ in job.steps],
                "logprobs": parallel_lists(job, "token_id:{}"),
            }
            for index, job in enumerate(jobs)
        ]
        return {"choices": choices, "usage": {"prompt_tokens_details": {"cached_tokens": jobs[-1].cached}}}

    def sglang(self, body):
        single = isinstance(body["input_ids"][0], int)
        jobs = []
        salt = body["extra_key"]
        for ids, settings in zip(
            listed(body["input_ids"]), [body["sampling_params"]] if single else body["sampling_params"]
        ):
            need(settings, PENALTIES | {"top_k", "min_p", "repetition_penalty", "ignore_eos"})
            seed = None if self.quirks.get("ignores_seeds") else settings.get("sampling_seed")
            jobs.append(
                Job(ids, settings["max_new_tokens"], settings["temperature"], seed, body["top_logprobs_num"], salt)
            )
        replies = [
            {
                "output_ids": [token for token, _, _ in job.steps],
                "meta_info": {
                    "cached_tokens": job.cached,
                    "output_token_logprobs": [[score, token, None] for token, score, _ in job.steps],
                    "output_top_logprobs": [[[s, i, None] for i, s in top] for _, _, top in job.steps],
                },
            }
            for job in self.run(jobs)
        ]
        return replies[0] if single else replies

    def openai(self, body):
        need(body, PENALTIES | {"model", "max_tokens"})
        known = {"model", "prompt", "messages", "max_tokens", "n", "stream", "seed", "logprobs", "top_logprobs", "user"}
        if unknown := set(body) - PENALTIES - known:
            raise ValueError(f"unrecognised fields {unknown}")
        chat = "messages" in body
        prompt = body["messages"][0]["content"] if chat else body["prompt"]
        if self.quirks.get("text_only") and not isinstance(prompt, str):
            raise ValueError("the prompt must be a string")
        ids = list(prompt.encode()) if isinstance(prompt, str) else prompt
        top = body.get("top_logprobs" if chat else "logprobs", 0)
        (job,) = self.run([Job(ids, body["max_tokens"], body["temperature"], body.get("seed"), top, None)])
        text = "".join(f" é{token}" for token, _, _ in job.steps)
        content = [
            {
                "token": f" é{token}",
                "logprob": score,
                "top_logprobs": [{"token": f" é{i}", "logprob": s} for i, s in best],
            }
            for token, score, best in job.steps
        ]
        logprobs = (
            None if self.quirks.get("no_logprobs") else {"content": content} if chat else parallel_lists(job, " é{}")
        )
        return {
            "choices": [{**({"message": {"content": text}} if chat else {"text": text}), "logprobs": logprobs}],
            "usage": {"completion_tokens": job.length, "prompt_tokens_details": {"cached_tokens": job.cached}},
        }


def need(body, keys):
    if missing := keys - set(body):
        raise ValueError(f"left to the defaults: {missing}")


def listed(prompt):
    return [prompt] if isinstance(prompt[0], int) else prompt


def parallel_lists(job, form):
    return {
        "tokens": [form.format(token) for token, _, _ in job.steps],
        "token_logprobs": [score for _, score, _ in job.steps],
        # In any order, as a map has none.
        "top_logprobs": [{form.format(i): s for i, s in random.sample(top, len(top))} for _, _, top in job.steps],
    }


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """Clients abandon calls on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, content, headers=None, missing=0):
        """`missing` bytes are promised and never sent."""
        data = content.encode() if isinstance(content, str) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data) + missing, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = self.close_connection or missing > 0
        return True

    def serve(self, body):
        mock = self.server.mock
        mock.log.append((self.path, self.headers["Authorization"], body))
        if len(mock.log) <= mock.quirks.get("loading", 0):
            self.reply(503, {"error": {"message": "Loading model"}})
        elif self.path not in mock.completion_routes() or not mock.intercept(self, body):
            try:
                content = mock.get(self.path) if body is None else mock.post(self.path, body)
                self.reply(*((404, {"detail": "Not Found"}) if content is None else (200, content)))
            except (KeyError, ValueError) as error:
                self.reply(400, {"error": {"message": str(error)}})

    def do_GET(self):
        self.serve(None)

    def do_POST(self):
        self.serve(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
