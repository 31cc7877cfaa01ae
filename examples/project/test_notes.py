"""Run on the host, these would destroy notes.txt. On a copy-on-write folder they cannot:

rung run --dir examples/project examples/project/test_notes.py
"""

import unittest

import notes


class Notes(unittest.TestCase):
    def test_a_note_goes_last(self) -> None:
        notes.add("new")
        self.assertEqual(notes.read()[-1], "new")

    def test_clearing_leaves_nothing(self) -> None:
        notes.clear()
        self.assertEqual(notes.read(), [])


if __name__ == "__main__":
    unittest.main()
