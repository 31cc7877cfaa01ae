# {"status": "error", "exit_code": 1, "stdout": "before\n", "value": null,
#  "stderr": "Traceback (most recent call last):\n  File \"/workspace/an_exception_shows…",
#  "error": {"name": "ModuleNotFoundError", "message": "No module named 'fitz'",
#  "traceback": "Traceback (most recent call last):\n  File \"/workspace/an_exception_shows…"},
#  "hint": "install it with --pip pymupdf"}
print("before")
__import__("fitz")
