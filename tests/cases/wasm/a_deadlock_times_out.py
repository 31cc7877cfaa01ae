# {"options": "--timeout 200ms", "status": "timeout"}
import threading

threading.Event().wait()
