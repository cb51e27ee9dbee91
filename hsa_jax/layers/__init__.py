"""Network layers, and the kernels behind them."""
