from cutline import Searcher, Settings


def test_search_is_multilingual_and_keeps_the_other_index(library, cache_directory):
    settings = Settings(cache_dir=cache_directory)
    with Searcher(settings=settings) as default, Searcher("best", settings=settings) as best:
        assert default.index(library).encoded == 3
        queries = ["un gato", "eine Tasse Kaffee", "красный мотоцикл"]
        matches = [best.search(query, library)[0] for query in queries]
        assert [match.path.name for match in matches] == ["1.jpg", "2.jpg", "3.jpg"]
        assert not any(match.weak for match in matches)
        assert best.search("a snowy mountain", library)[0].weak
        assert default.index(library).encoded == 0
