# {"status": "error", "exit_code": 1, "stderr": "no good\n", "error": null}
raise SystemExit("no good")
