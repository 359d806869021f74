# The audit hook sees every socket that Python opens. The libraries that open them from C++ are
# gRPC and Arrow's file systems, so making a channel or a remote file system is recorded too.
WATCHED = """
import runpy, sys
import grpc, pyarrow.fs

def record(*what):
    print("NETWORK", *what)

def audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        record(event, arguments)

sys.addaudithook(audit)
for name in ("insecure_channel", "secure_channel", "server"):
    setattr(grpc, name, lambda *arguments, **options: record("grpc", arguments))
pyarrow.fs.GcsFileSystem = lambda **options: record("gcs")
runpy.run_module("churncast", run_name="__main__")
"""


def test_a_run_on_local_files_opens_no_connection(trained, tmp_path, python):
    changes = ["--set", f"output={tmp_path}", "--set", "training.epochs=1"]
    result = python("-c", WATCHED, "run", trained / "config.yaml", *changes)
    assert result.returncode == 0, result.stderr
    assert "NETWORK" not in result.stdout


def test_the_watch_sees_a_connection(tmp_path, python, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "http://127.0.0.1:9")
    assert "NETWORK gcs" in python("-c", WATCHED, "run", "gs://bucket/config.yaml").stdout
