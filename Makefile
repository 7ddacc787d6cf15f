# The targets are in Makefile.core.mk; "make help" lists them.
include Makefile.core.mk
