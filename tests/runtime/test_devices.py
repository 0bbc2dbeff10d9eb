"""Finding devices, the environment variables, and the kernel cache."""

import subprocess

import pytest
from runtime_helpers import private_device, run_script, script_command, script_environment

import kelparray as ka
from kelparray.banks._registry import find_bank


def test_import_loads_no_driver():
    code = "import sys; ka.ones(2) + 1; print([m for m in sys.modules if 'opencl' in m])"
    assert run_script(code).stdout == "[]\n"


@pytest.mark.parametrize(
    "setup, advice",
    [
        ("import sys; sys.modules['pyopencl'] = None", "pip install pyopencl"),
        ("import os; os.environ['KELPARRAY_PLATFORM'] = 'no such platform'", "[pocl]"),
    ],
)
def test_without_opencl_the_host_works_and_errors_say_what_to_install(setup, advice):
    code = f"""
        {setup}
        from kelparray.__main__ import main
        x = ka.ones(2)
        try:
            x.to_gpu()
        except ka.DeviceError as error:
            print(error)
        print((x + 1).tolist(), [str(d) for d in ka.devices()], main(["devices"]))
    """
    output = run_script(code).stdout
    assert output.count(advice) == 2 and output.endswith("[2.0, 2.0] ['cpu'] 0\n")


def test_variables_and_the_devices_command(gpu):
    code = """
        from kelparray.__main__ import main
        print(ka.zeros(1).device, ka.zeros(1, device="gpu:0").device)
        main(["devices"])
    """
    done = run_script(code, KELPARRAY_DEVICE="gpu", KELPARRAY_KERNELS="gpu")
    lines = done.stdout.splitlines()
    assert lines[0] == "gpu:0 gpu:0"
    assert lines[3].startswith("gpu:0") and lines[3].split()[-2:] == ["gpu", "ok"]
    assert done.stderr.count("No GPU was found") <= 1


def test_arrays_of_two_devices_do_not_mix(gpu):
    x = ka.ones(64, ka.float32, device=gpu)
    y = x.to_device(private_device(gpu))
    with pytest.raises(ka.ResidencyError):
        x + y
    assert (y + y).tolist() == [2] * 64


def test_binaries_are_stored_and_a_damaged_one_is_ignored(gpu, tmp_path, monkeypatch):
    from kelparray.banks._opencl.driver.programs import Programs

    monkeypatch.setenv("KELPARRAY_CACHE_DIR", str(tmp_path))
    compiled, compile_source = [], Programs._compile
    monkeypatch.setattr(Programs, "_compile", lambda *a: compiled.append(1) or compile_source(*a))

    def fresh_sum():
        device = private_device(gpu)
        find_bank(device).programs.on_disk = True
        x = ka.asarray([1, 2], ka.float32, device=device)
        return (x + x).tolist(), len(compiled)

    assert [fresh_sum(), fresh_sum()] == [([2, 4], 1)] * 2
    (stored,) = tmp_path.glob("kernels/*.bin")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert fresh_sum() == ([2, 4], 2)


WORK = 'x = ka.asarray([1, 2], ka.float32, device="gpu"); print((x + x).tolist())'


def test_an_unusable_cache_folder(gpu, tmp_path):
    (tmp_path / "file").touch()
    below = str(tmp_path / "file" / "cache")
    done = run_script(WORK, KELPARRAY_CACHE_DIR=below, XDG_CACHE_HOME=below)
    assert done.stdout == "[2.0, 4.0]\n"


def test_several_processes_start_cold_at_once(gpu, tmp_path):
    environment = script_environment(
        KELPARRAY_CACHE_DIR=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)
    )
    environment.pop("POCL_CACHE_DIR", None)
    children = [
        subprocess.Popen(script_command(WORK), env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    assert [child.communicate(timeout=200)[0] for child in children] == ["[2.0, 4.0]\n"] * 3
    assert any(tmp_path.glob("pocl/*")) or any(tmp_path.glob("kernels/*"))
