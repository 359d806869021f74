"""Why a customer is at risk, and why their risk has moved, in sentences."""
