# An editable install is not on sys.path, where Cython looks, so fastlr.get_include() leads to the declarations too.
include "../../c_api.pxd"
