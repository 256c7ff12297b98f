# What each stage of .ci/run needs first. Most use one core, so several run at once, the longest first.
usual = tests wheel pytest pipelines tidy notebooks consumer python_lint headers docs format
rare = sanitize training

.PHONY: usual thorough tools packages $(usual) $(rare)
usual: $(usual)
thorough: $(rare) usual

tidy headers docs format sanitize: tools
tidy wheel: packages
pytest pipelines notebooks training python_lint: wheel
pytest notebooks consumer docs: tests
# Short stages wait, to fill the gaps at the end.
ifeq ($(MAKECMDGOALS),)
headers python_lint: tests
endif

tools packages $(usual) $(rare):
	@MAKEFLAGS= .ci/run $@
