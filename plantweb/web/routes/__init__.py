"""HTTP endpoints outside Streamlit."""
