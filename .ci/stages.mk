# What each stage of .ci/run needs first. Most use one core, so several run at once, the longest first.
stages = tests wheel pytest pipelines tidy notebooks consumer python_lint headers docs format

.PHONY: all packages sanitize $(stages)
all: $(stages)
wheel tidy: packages
pipelines python_lint: wheel
consumer docs: tests
pytest notebooks: tests wheel

packages sanitize $(stages):
	@MAKEFLAGS= .ci/run $@
