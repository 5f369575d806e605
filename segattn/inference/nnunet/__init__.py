"""Reading a trained model of nnU-Net v2 as one of segattn's own. No part of nnU-Net is imported or run."""
