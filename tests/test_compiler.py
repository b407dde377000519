import subprocess
import sys

from jointfit.compiler import compiled


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path, monkeypatch):
    source = tmp_path / "kernels.py"
    source.write_text("def twice(x):\n    return 2 * x\n")
    # No folder can be made where a file is, even by an administrator.
    (tmp_path / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(source))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    names = {"__name__": "kernels"}
    exec(compile(source.read_text(), str(source), "exec"), names)
    twice = compiled(names["twice"])

    assert twice(4) == 8
    assert twice.stats.cache_path is None


def test_a_change_to_a_module_that_a_kernel_uses_renews_its_cache(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "import parts\n"
        "from jointfit.compiler import compiled\n"
        "print(compiled(lambda x: parts.FACTOR * x, uses=[parts])(4))\n"
    )
    for factor in (2, 30):
        (tmp_path / "parts.py").write_text(f"FACTOR = {factor}\n")
        assert int(subprocess.check_output([sys.executable, tmp_path / "kernels.py"])) == 4 * factor
