"""Running a list of jobs at once: on this process's threads, or on a user's executor.

There is one function for each. `threads.run_jobs` uses the threads that its caller has been left,
and `workers.spread` uses an executor. Both give the results in the order of the jobs. When a job
fails, both give up the rest and raise the error of the earliest that failed. No result depends on
who did the work, or on how many shared it.
"""
