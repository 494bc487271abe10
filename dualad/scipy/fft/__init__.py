"""`scipy.fft` for Duals. Names outside `__all__` are SciPy's own."""

from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.fft import _transforms
from dualad.scipy.fft._transforms import public as _public

fft = _public("fft", _transforms.fourier)
ifft = _public("ifft", _transforms.fourier)
fft2 = _public("fft2", _transforms.fourier)
ifft2 = _public("ifft2", _transforms.fourier)
fftn = _public("fftn", _transforms.fourier)
ifftn = _public("ifftn", _transforms.fourier)
rfft = _public("rfft", _transforms.fourier)
irfft = _public("irfft", _transforms.fourier)
rfft2 = _public("rfft2", _transforms.fourier)
irfft2 = _public("irfft2", _transforms.fourier)
rfftn = _public("rfftn", _transforms.fourier)
irfftn = _public("irfftn", _transforms.fourier)
hfft = _public("hfft", _transforms.fourier)
ihfft = _public("ihfft", _transforms.fourier)
fftshift = _public("fftshift", _transforms.shift)
ifftshift = _public("ifftshift", _transforms.shift)
dct = _public("dct", _transforms.trigonometric)
idct = _public("idct", _transforms.trigonometric)
dctn = _public("dctn", _transforms.trigonometric)
idctn = _public("idctn", _transforms.trigonometric)
dst = _public("dst", _transforms.trigonometric)
idst = _public("idst", _transforms.trigonometric)
dstn = _public("dstn", _transforms.trigonometric)
idstn = _public("idstn", _transforms.trigonometric)

__all__ = [name for name in dir() if not name.startswith("_")]
__getattr__ = _passing_through(__name__)
