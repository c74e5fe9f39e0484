param result object
output result object = result
