from a3c.guard import force_single_thread

force_single_thread()
