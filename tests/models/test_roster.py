import pytest

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role
from bot.models.discover import discover
from tests.fakes.model import KEY, Reply
from tests.fakes.waiting import free_port

PROMPT = Prompt("", (Message(Role.USER, "hi"),))


@pytest.fixture
def team(fake, roster):
    models = {"Deep": fake.config("anthropic", name="deep"), "spare": fake.config("ollama", name="spare")}
    return roster(
        model=fake.config(),
        models=models | {"trial": {"provider": "local"}},
        roles={"plan": "Deep", "fallback": "spare"},
    )


@pytest.fixture
def environment(monkeypatch, fake):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OLLAMA_HOST", fake.url)
    return monkeypatch.setenv


async def test_a_choice_beats_the_role_which_beats_the_default(team):
    assert team.names == ("default", "Deep", "spare", "trial")
    choices = [("ask", ""), ("plan", ""), ("plan", "default"), ("", " deep "), ("", "spare/library/other:7b")]
    assert [team.get(*choice).name for choice in choices] == ["fake", "deep", "fake", "deep", "library/other:7b"]
    assert team.get(chosen="trial").small and not team.get().small


@pytest.mark.parametrize("chosen", ["nope", "nope/model", "trial/someone/else"])
async def test_an_unknown_choice_lists_the_known_ones(team, chosen):
    with pytest.raises(Problem, match="default, Deep, spare"):
        team.get(chosen=chosen)


async def test_without_a_model_it_says_so(roster):
    with pytest.raises(Problem, match=r"models\.none"):
        roster().get()


async def test_the_fallback_answers_only_when_the_model_is_down(fake, team):
    status = 503
    fake.script = lambda request: "spare here" if request.provider == "ollama" else Reply(status=status)
    assert (await team.get("plan").complete(PROMPT)).message.text == "spare here"
    status = 404
    with pytest.raises(Problem, match="not_found"):
        await team.get("plan").complete(PROMPT)


@pytest.mark.parametrize(("kind", "path"), [("anthropic", ""), ("openai", "/v1")])
async def test_a_key_in_the_environment_is_enough(fake, roster, environment, kind, path):
    environment(f"{kind.upper()}_API_KEY", f" {KEY}\r\n")
    environment(f"{kind.upper()}_BASE_URL", fake.url + path)
    found = await discover()
    await roster(model=found).get().complete(PROMPT)
    assert fake.requests[0].provider == kind and Config(model=found).secret_values() == {KEY}


async def test_a_bad_base_url_variable_is_named(environment):
    environment("OPENAI_API_KEY", KEY)
    environment("OPENAI_BASE_URL", "nowhere")
    with pytest.raises(Problem, match="OPENAI_BASE_URL"):
        await discover()


@pytest.mark.parametrize("host", ["http://127.0.0.1:{}/", "127.0.0.1:{}", "0.0.0.0:{}", ":{}"])
async def test_ollama_offers_its_first_model_that_calls_tools(fake, environment, host):
    environment("OLLAMA_HOST", host.format(fake.url.rpartition(":")[2]))
    fake.installed = {"embedder": ["embedding"], "caller": ["completion", "tools"]}
    found = await discover()
    assert (found.provider, found.name, found.base_url) == ("ollama", "caller", fake.url)


async def test_nothing_is_found_where_nothing_fits(fake, environment):
    fake.installed = {"talker": ["completion"]}
    for host in (fake.url, f"127.0.0.1:{free_port()}", "127.0.0.1:port", f"{fake.url}/elsewhere"):
        environment("OLLAMA_HOST", host)
        assert await discover() is None
