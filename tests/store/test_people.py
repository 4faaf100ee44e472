from bot.store import people
from bot.store.people import Contact


async def test_a_blank_keeps_what_was_stored_or_came_earlier_in_the_same_batch(either_database):
    await either_database.do(people.note, [("a", Contact("Ann", "telegram:1"))])
    seen = [("a", Contact()), ("b", Contact("Bo", "telegram:2")), ("b", Contact("Bob"))]
    await either_database.do(people.note, seen)
    found = [await either_database.read(people.get, person) for person in "ab"]
    assert found == [Contact("Ann", "telegram:1"), Contact("Bob", "telegram:2")]
