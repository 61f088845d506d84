"""This kernel is called from other kernels only; see gram.pxd."""
