"""Caches with more entries than there is time to convert."""
import contextlib
import ctypes
import shutil
import sqlite3

from fixtures.formats import back_to_format_1
from support.base import gsymfs
from support.samples import install_sample, renumber, sample_id

CHUNK_KEY_BITS = 24


def copy_rows(database, count):
    """Copies result 1, which is sample 0 in one chunk. Each copy has its own ID in its row and its bytes."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64
    xxh3.restype = ctypes.c_int64
    database.row_factory = sqlite3.Row
    model, = map(dict, database.execute("SELECT * FROM results"))
    (model_bytes,), = database.execute("SELECT data FROM chunks")
    use, = database.execute("SELECT standing, used, size FROM uses")
    for number in range(1, count):
        key, digits, content = model["number"] + number, sample_id(number), renumber(model_bytes, number)
        # The path of a source has a slash after the first two digits.
        result = {name: value.replace(sample_id(0)[2:], digits[2:]) if isinstance(value, str) else value
                  for name, value in model.items()}
        result.update(number=key, identity=f"{model['identity']}{number}", trace=renumber(model["trace"], number),
                      digest=xxh3(content, len(content), 0))
        checksum = xxh3(content, len(content), result["digest"] + len(content))
        database.execute(f"INSERT INTO results VALUES ({', '.join('?' * len(result))})", list(result.values()))
        database.execute("INSERT INTO uses VALUES (?, ?, ?, ?)", (key, *use))
        database.execute("INSERT INTO ids VALUES (?, ?, ?)", (digits, model["options"], key))
        database.execute("INSERT INTO chunks VALUES (?, ?, ?)", (key << CHUNK_KEY_BITS, checksum, content))


def fill_cache(cache, count):
    """Makes a sound cache of the samples below `count`, whose sources are gone."""
    sources = cache.with_suffix(".sources")
    gsymfs("warm", install_sample(sources, 0), "--debug-dir", sources, "--cache", cache)
    shutil.rmtree(sources)
    with contextlib.closing(sqlite3.connect(cache)) as database, database:
        # That format has no checksums of rows, so the migration computes those of the copies.
        back_to_format_1(database)
        copy_rows(database, count)
    gsymfs("cache", "check", "--cache", cache)
