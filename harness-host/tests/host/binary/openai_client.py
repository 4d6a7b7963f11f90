"""Drives a host with the official client: openai_client.py SCENARIO. It prints what it saw as JSON."""

import json
import sys

import openai

client = openai.OpenAI(max_retries=0)
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def saying(text, **more):
    return {"model": "mock", "messages": [{"role": "user", "content": text}], **more}


def plain(request):
    return client.chat.completions.create(**request)


def streamed(request):
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


def summary(completion):
    choice = completion.choices[0]
    calls = [[call.function.name, call.function.arguments] for call in choice.message.tool_calls or []]
    return {
        "text": choice.message.content or "",
        "calls": calls,
        "finish": choice.finish_reason,
        "tokens": completion.usage.total_tokens,
    }


def answers():
    [model] = client.models.list()
    seen = {"models": [model.id]}
    seen["retrieved"] = [
        client.models.retrieve(model.id).id,
        client.get(f"/models/{model.owned_by}/{model.id}", cast_to=object)["id"],
    ]
    for ask in (plain, streamed):
        seen[ask.__name__] = [summary(ask(saying(text))) for text in ("hello", "echo this")]
    return seen


def own_tools():
    seen = {}
    for ask in (plain, streamed):
        request = saying("weather?", tools=[WEATHER])
        first = ask(request)
        message = first.choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "sunny"}
        request["messages"] += [message, result]
        seen[ask.__name__] = [summary(first), summary(ask(request))]
    return seen


def errors():
    def failure(attempt):
        try:
            attempt()
        except openai.APIStatusError as error:
            return [type(error).__name__, error.status_code, error.code]

    return {
        "token": failure(lambda: client.with_options(api_key="wrong").models.list()),
        "model": failure(lambda: plain(saying("hello", model="other"))),
        "request": failure(lambda: plain(saying("hello", n=2))),
        "provider": failure(lambda: plain(saying("hello"))),
        "provider, streamed": failure(lambda: streamed(saying("hello"))),
    }


def retries():
    try:
        client.with_options(max_retries=2).chat.completions.create(
            **saying("hello"), extra_headers={"X-Harness-Session": "s"}
        )
    except openai.APIStatusError as error:
        return [error.status_code, error.code]


def tokens():
    words = []
    for chunk in plain(saying("hello", stream=True)):
        if word := chunk.choices[0].delta.content:
            print("token:", word, file=sys.stderr, flush=True)
            words.append(word)
    return "".join(words)


print(json.dumps(globals()[sys.argv[1]]()))
