"""The released commit, built from git history.

Its build folder has `bin/` and `lib/` as any other has, and the commit's files in `source/`.
"""

import fcntl
import os
import shutil

import pytest
from harness import ROOT, run

COMMIT = "2b46c6524cd7ace286af668f6d056bd8b26e241b"
FOLDER = ROOT / "build-released" / COMMIT[:7]
OPTIONS = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF"]
TARGETS = ["hopseal-client", "hopseal-middlebox", "hopseal-server", "hopseal-socket"]


def succeed(*command, **options):
    done = run(*command, text=True, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def has_history():
    """A repository that git cannot read is an error, so that CI never skips unnoticed."""
    if not (ROOT / ".git").exists():
        return False
    done = run("git", "-C", ROOT, "rev-parse", "--quiet", "--verify", f"{COMMIT}^{{commit}}")
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


def build_afresh():
    source, archive = FOLDER / "source", FOLDER / "source.tar"
    shutil.rmtree(FOLDER, ignore_errors=True)
    source.mkdir(parents=True)
    succeed("git", "-C", ROOT, "archive", "--output", archive, COMMIT)
    succeed("tar", "-xf", archive, "-C", source)
    archive.unlink()
    succeed("cmake", "-S", source, "-B", FOLDER, "-G", "Ninja", *OPTIONS)
    jobs = len(os.sched_getaffinity(0))
    succeed("cmake", "--build", FOLDER, "--parallel", jobs, "--target", *TARGETS, timeout=1800)


def build_release():
    """Returns the build folder. Of several test processes, one builds and the others wait."""
    if not has_history():
        pytest.skip(f"no git history: this checkout lacks the released commit {COMMIT[:7]}")
    # The build holds its own absolute path, so a checkout that has moved builds again.
    stamp, recipe = FOLDER / "built", repr([str(FOLDER), COMMIT, OPTIONS, TARGETS])
    FOLDER.parent.mkdir(exist_ok=True)
    with (FOLDER.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != recipe:
            build_afresh()
            stamp.write_text(recipe)
    return FOLDER


if __name__ == "__main__" and has_history():
    build_release()
