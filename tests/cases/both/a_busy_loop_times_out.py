# {"options": "--timeout 1s", "status": "timeout", "exit_code": null}
while True:
    try:
        while True:
            pass
    except BaseException:
        pass
