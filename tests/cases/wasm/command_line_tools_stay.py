# {"options": "-- --count 3", "stdout": "3\n", "stderr": "WARNING:root:careful\n…"}
import argparse
import doctest
import logging
import unittest

parser = argparse.ArgumentParser()
parser.add_argument("--count", type=int)
print(parser.parse_args().count)
assert "--count" in parser.format_help()
logging.warning("careful")


class Sum(unittest.TestCase):
    """
    >>> 1 + 1
    2
    """

    def test_sum(self):
        self.assertEqual(1 + 1, 2)


assert doctest.testmod() == (0, 1)
assert unittest.main(argv=["tests"], exit=False).result.wasSuccessful()
