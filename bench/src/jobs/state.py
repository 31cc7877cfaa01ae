records = [{"id": number, "name": f"item {number}"} for number in range(10_000)]


def last_id() -> object:
    return records[-1]["id"]
