"""The files here are made up, in the shape of each data set's."""

import shutil
import socket
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rich.progress import Progress

from moviegraph import neo4j_store
from moviegraph.embedded import Graph, sole_use
from moviegraph.formats import Reader
from moviegraph.load import main
from moviegraph.records import Dataset, Movie, MoviesError, Rating
from moviegraph.sources import locate

TWEETINGS = {
    "movies.dat": "0000011::The Café, Again (1999)::Crime|Drama\n0000012::Untold::\n",
    "ratings.dat": "1::0000011::8::100\n2::0000012::0::200\n",
}
LENS_DAT = {
    "movies.dat": "11::Café, Again, The (1999)::Crime|Drama\n12::Untold::(no genres listed)\n",
    "ratings.dat": "1::11::4::100\n2::12::0.5::200\n",
}
LENS_CSV = {
    "movies.csv": 'movieId,title,genres\r\n11,"Café, Again, The (1999) ",Crime|Drama\r\n\r\n12,Untold,\r\n',
    "ratings.csv": "movieId,userId,rating,timestamp\n11,1,4.0,100\n12,2,0.5,200\n",
}
LENS_100K = {
    "u.item": f"11|Café, Again, The (1999)|||{'|0' * 6}|1|0|1{'|0' * 10}\n12|Untold||||1{'|0' * 18}\n",
    "u.data": "1\t11\t4\t100\n2\t12\t0.5\t200\n",
}
EVERYTHING = "MATCH (u)-[r]->(m) RETURN u.id, r.rating, m.title, m.year, m.search_key ORDER BY u.id"
STORED = [("1", 4, "The Café, Again", 1999, "cafe again"), ("2", 0.5, "Untold", None, "untold")]


def write(folder, files, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode(encoding))
    return str(folder)


def read(source, scratch, **options):
    progress = Progress(disable=True)
    dataset = Reader(progress, **options).read(*locate(source, scratch, progress))
    titles = {movie.id: movie[1:] for movie in dataset.movies}
    return [(rating.user, rating.rating, *titles[rating.movie]) for rating in dataset.ratings]


def stored(file):
    with closing(Graph(file, buffer_mib=128, timeout=60)) as graph:
        return [tuple(row.values()) for row in graph.read(EVERYTHING)]


@pytest.fixture
def database(tmp_path, monkeypatch):
    file = tmp_path / "Ann's data" / "movies.lbug"
    monkeypatch.setenv("MOVIES_DATABASE", str(file))
    return file


@pytest.mark.parametrize(
    ("files", "encoding", "options"),
    [
        (TWEETINGS, "utf-8", {}),
        (LENS_DAT, "latin-1", {"encoding": "latin-1"}),
        (LENS_CSV, "utf-8-sig", {}),
        (LENS_100K, "latin-1", {}),
    ],
)
def test_every_format_gives_the_same_graph(tmp_path, files, encoding, options):
    assert read(write(tmp_path, files, encoding), tmp_path, **options) == [
        ("1", 4, "The Café, Again", 1999, ["Crime", "Drama"]),
        ("2", 0.5, "Untold", None, []),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no data set"),
        (LENS_DAT | {"movies.dat": ""}, "holds no movies"),
        (LENS_DAT | {"ratings.dat": "1::99::4::100"}, "no rating of any movie"),
        (LENS_DAT | {"ratings.dat": "\n1::11::8::100"}, "ratings.dat:2: .* pass --scale 10"),
        (LENS_DAT | {"ratings.dat": "1::11::nan::100"}, "ratings.dat:1: .* not between"),
        (LENS_DAT | {"ratings.dat": "1::11::4,5::100"}, "'4,5' is not a number"),
        (LENS_DAT | {"ratings.dat": "1::11::4"}, "expected 4 fields"),
        (LENS_CSV | {"ratings.csv": "userId;movieId;rating;timestamp"}, "comma-separated header"),
    ],
)
def test_a_mistake_in_the_files_is_named(tmp_path, files, message):
    with pytest.raises(MoviesError, match=message):
        read(write(tmp_path, files), tmp_path)


def test_a_file_in_another_encoding_names_the_option(tmp_path):
    with pytest.raises(MoviesError, match="--encoding latin-1"):
        read(write(tmp_path, LENS_DAT, "latin-1"), tmp_path)


def test_a_url_of_a_folder_or_of_a_zip_file_reads_like_the_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    expected = read(write(tmp_path / "set", LENS_CSV), tmp_path)
    shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}"
        for source in (f"{url}/set/", f"{url}/set.zip", str(tmp_path / "set.zip")):
            assert read(source, tmp_path_factory.mktemp("scratch")) == expected
        with pytest.raises(MoviesError, match="404"):
            read(f"{url}/other.zip", tmp_path)
        web.shutdown()


def test_a_loaded_database_outlasts_every_load_that_is_refused_or_fails(tmp_path, database, capsys):
    unlisted = {"ratings.dat": TWEETINGS["ratings.dat"] + "3::0000099::5::300"}
    main([write(tmp_path / "good", TWEETINGS | unlisted)])
    assert "ratings of unlisted movies skipped: 1" in capsys.readouterr().out

    with pytest.raises(SystemExit, match="Pass --replace"):
        main(["sample"])
    with sole_use(database), pytest.raises(SystemExit, match="in use"):
        main(["sample", "--replace"])
    with pytest.raises(SystemExit, match="expected 4 fields"):
        main([write(tmp_path / "bad", TWEETINGS | {"ratings.dat": "cut off"}), "--replace"])
    assert stored(database) == STORED


def test_the_statements_for_neo4j_merge_by_id_when_ladybug_runs_them(tmp_path, database):
    main([write(tmp_path / "set", TWEETINGS)])
    movies = [Movie("0000011", "The Café, Again", 1999, ["Crime"]), Movie("13", "Año", 2001, ["Drama"])]
    dataset = Dataset("more", movies, [Rating("1", "0000011", 4.0, 100), Rating("3", "13", 2.5, 300)])
    with closing(Graph(database, buffer_mib=128, timeout=60)) as graph:
        for statement, rows in neo4j_store.statements(dataset):
            graph.write(statement, {"rows": rows})
    assert stored(database) == [*STORED, ("3", 2.5, "Año", 2001, "ano")]


def test_a_neo4j_that_is_down_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NEO4J_URI", f"bolt://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("NEO4J_PASSWORD", "unused")
        with pytest.raises(SystemExit, match="Can't load into Neo4j at bolt://127"):
            main(["sample", "--neo4j"])
