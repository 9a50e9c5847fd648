# MOVED: delete this folder
