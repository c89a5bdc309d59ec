from contextlib import contextmanager, nullcontext

from repro.run import ray_startup


def test_a_second_run_in_one_process_uses_the_token_that_ray_has_kept(monkeypatch):
    tokens = []

    @contextmanager
    def no_ray(**environment):
        tokens.append(environment["RAY_AUTH_TOKEN"])
        yield None

    monkeypatch.setattr(ray_startup, "_ray", no_ray)
    monkeypatch.setattr(ray_startup, "_init", lambda *_, **__: None)
    monkeypatch.setattr(ray_startup, "_without_api_server", nullcontext)
    for _ in range(2):
        with ray_startup.local_cluster("cpu", workers=2, threads=1):
            pass
    assert tokens[0] == tokens[1]
    assert len(tokens[0]) == 64
