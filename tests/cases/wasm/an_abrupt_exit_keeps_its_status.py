# {"status": "error", "exit_code": 200}
import os

os._exit(200)
