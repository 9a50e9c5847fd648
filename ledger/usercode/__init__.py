"""Loading users' code, and pinning the files that it is made of.

loading     finds a function, pins it by its source and its arguments, and loads it
imports     finds the other modules of its project that it imports
pinning     pins those files, and notices when one changes during a run
reloading   makes sure that this process runs the modules as they are pinned
git         records the checkout in which a run starts
"""
