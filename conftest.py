from importlib.util import find_spec

# PyTorch is large, so only the gpu extra installs it.
collect_ignore = [] if find_spec("torch") else ["skot/nn.py"]
