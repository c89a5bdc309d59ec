from repro.models.fast import training


def test_a_split_batch_is_noted_in_the_jobs_log(bench, monkeypatch):
    backward = training._backward

    def two_at_most(model, embed, part, tokens):
        if len(part[0]) > 2:
            raise RuntimeError("CUDA out of memory")
        backward(model, embed, part, tokens)

    monkeypatch.setattr(training, "_backward", two_at_most)
    bench.write(strategies=["random"], schedule=[3], analysis_batch=0)
    bench.succeeds("run")
    assert "a batch of 3 did not fit in memory" in (bench.out / "logs/words.random.1.log").read_text()
