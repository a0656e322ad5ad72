"""An upsampled image is a singular matrix, so its inverse is nothing but rounding noise."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)


@torch.compile(backend="inductor")
def invert_enlarged(image):
    large = F.interpolate(image, scale_factor=2, mode="bilinear", align_corners=True)
    return torch.linalg.inv(large)


y = invert_enlarged(torch.randn(1, 3, 32, 32))
