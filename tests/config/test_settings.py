import subprocess
import sys

import pytest

from segattn import InputError
from segattn.config.duration import parse_duration
from segattn.config.files import load_settings, parse_overrides, presets, settings_yaml


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "settings.yaml"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("2H", 7200), ("1h 30min", 5400), ("1.5m", 90)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["10", "0s", "-5m", "10 months", "1:30", "m"])
def test_a_duration_needs_a_positive_number_and_a_unit(text):
    with pytest.raises(InputError, match="90s, 10m or 2h"):
        load_settings(time=text)


def test_flags_win_over_overrides_which_win_over_the_file(config):
    path = config("seed: 1\ndim: 2\ngate: se\nnetwork: {norm: group, encoder: residual}\n")
    settings = load_settings(path, parse_overrides(["seed=2", "dim=3", "network.norm=instance"]), seed=3, gate=None)
    assert (settings.seed, settings.dim, settings.gate) == (3, 3, "se")
    assert (settings.network.norm, settings.network.encoder) == ("instance", "residual")


def test_a_later_budget_replaces_an_earlier_one_but_two_at_once_are_refused(config):
    settings = load_settings(config("time: 5m"), steps=7)
    assert (settings.time, settings.steps) == (None, 7)
    assert load_settings(None, {"time": "5m"}, steps=7) == settings
    with pytest.raises(InputError, match="one of --time and --steps"):
        load_settings(time="5m", steps=7)


def test_a_file_from_windows_reads_the_same(config):
    text = "training:\n  learning_rate: 1e-3\nlabels:\n  Ödem: [1, 4]\n  2: 2\n"
    settings = load_settings(config(text.replace("\n", "\r\n"), "utf-8-sig"))
    assert settings.training.learning_rate == 0.001
    assert settings.labels == {"Ödem": [1, 4], "2": [2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("netwrk: {}", "Did you mean 'network'"),
        ("network: {nrm: group}", "Did you mean 'norm'"),
        ("network: {norm: layer}", "`network.norm` cannot be 'layer'"),
        ("gate: atention", "Did you mean 'attention'"),
        ("gate: attention+nothing", "Unknown gate 'nothing'"),
        ("network: {gate_options: {see: {}}}", "Unknown gate 'see'"),
        ("seed: 1\nseed: 2", "twice, again on line 2"),
        ("plan:\n\twidths: [1]", "line 2"),
        ("plan: {normalization: {kind: ct, low: 9, high: 1, mean: 0, std: 1}}", "Swap"),
        ("plan: {normalization: {kind: ct}}", "low` is missing"),
        ("network: {placement: pre}", "no gate"),
        ("- a list", "holds no settings"),
        ("training: {learning_rate: .nan}", "finite"),
        ("labels: {a: [1, 2], b: [2, 3]}", "share the value 2"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("a: " + "[" * 5000 + "]" * 5000, "nesting"),
        ("a: &a [*a]", "nesting"),
        ("#" * (2 << 20), "1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_by_name(config, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        load_settings(config(text))
    assert "settings.yaml" in str(refusal.value)


def test_an_exponent_is_a_number_in_a_gates_options_too():
    assert parse_overrides(["a=5e-1"]) == {"a": 0.5}


def test_a_bad_override_does_not_blame_the_file(config):
    with pytest.raises(InputError, match="Unknown key 'sed'") as refusal:
        load_settings(config("seed: 1"), {"sed": 2})
    assert "settings.yaml" not in str(refusal.value)


def test_an_unknown_preset_lists_the_others():
    with pytest.raises(InputError, match="oktay"):
        load_settings("oktai")


@pytest.mark.parametrize("preset", presets())
def test_settings_survive_being_written_out(config, preset):
    settings = load_settings(preset, {"labels": {"no": [1], "1": [2]}})
    assert load_settings(config(settings_yaml(settings))) == settings


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_nested_aliases_are_refused_under_a_memory_cap(config, tmp_path):
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 15)]
    capped = "import resource as r, runpy; r.setrlimit(r.RLIMIT_AS, (2 << 30,) * 2); runpy.run_module('segattn')"
    arguments = ["train", tmp_path, "--out", tmp_path / "run", "--config", config("\n".join(lines))]
    result = subprocess.run([sys.executable, "-c", capped, *arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert "100,000 values" in result.stderr


def test_gates_and_fixed_words_are_understood_in_any_letter_case(monkeypatch):
    monkeypatch.setattr("segattn.gates.GATES.registered", {"MyGate": None})
    typed = {
        "gate": ["None", "Attention+CBAM", "mygate"],
        "device": "CPU",
        "fold": "ALL",
        "labels": {"CT": 1},
        "network": {"block_gate": "SE", "norm": "Instance", "gate_options": {"SE": {"reduction": 2}}},
        "training": {"optimizer": "SGD"},
        "plan": {"normalization": ["CT", "ZScore"]},
    }
    settings = load_settings(typed)
    assert (settings.gate, settings.device, settings.fold) == (["none", "attention+cbam", "MyGate"], "cpu", "all")
    assert (settings.network.block_gate, settings.network.norm) == ("se", "instance")
    assert (list(settings.network.gate_options), settings.training.optimizer) == (["se"], "sgd")
    assert (settings.plan.normalization, list(settings.labels)) == (["ct", "zscore"], ["CT"])


@pytest.mark.parametrize(
    "text",
    ["".join(f"k{n}: 1\n" for n in range(105_000)), "seed: [" + "1," * 500_000 + "]", "seed: " + "[" * 500 + "]" * 500],
    ids=["keys", "items", "depth"],
)
def test_a_file_with_too_many_values_is_refused_before_they_are_built(tmp_path, monkeypatch, text):
    (tmp_path / "flat.yaml").write_text(text)
    monkeypatch.setattr("yaml.compose", None)
    with pytest.raises(InputError, match="limit of 100,000 values"):
        load_settings(tmp_path / "flat.yaml")
