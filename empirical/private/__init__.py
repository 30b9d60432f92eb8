"""FL-MAC-RDP: private federated learning over a Gaussian multiple-access channel."""
