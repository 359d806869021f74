LATE_THREAD = """
import sys, threading, time
from pyarrow import csv
from churncore.io.tables.reading import open_source

def held_a_while(file, reading, parsing, converting):
    def release():
        time.sleep(0.2)
        print("released", flush=True)
        held.clear()

    held = [parsing.invalid_row_handler]
    threading.Thread(target=release, daemon=True).start()
    return open_csv(file, reading, parsing, converting)

open_csv, csv.open_csv = csv.open_csv, held_a_while
(part,) = open_source(sys.argv[1])
print(sum(len(rows.cells) for rows in part.read(["id"])), flush=True)
"""


def test_python_waits_for_a_thread_that_still_holds_a_readers_callback(python, tmp_path):
    (tmp_path / "rows.csv").write_text("id,x\n1,2\n3,4\n")
    result = python("-c", LATE_THREAD, str(tmp_path / "rows.csv"))
    assert sorted(result.stdout.split()) == ["2", "released"], result.stderr
